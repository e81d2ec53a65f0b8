! Reductions over arrays and allocatables, in each construct that can have one.
! OPT: -O0 -O2
program array_reduction
  use omp_lib
  implicit none
  integer :: i, j, h(4), s, rows(4, 6), part(4)
  real(8) :: grid(0:2, -1:0)
  integer, allocatable :: one
  complex(8) :: z(2)
  logical :: seen(3)
  integer(1) :: bits(3)

  h = 0
  !$omp target parallel do reduction(+:h) map(h)
  do i = 1, 4000
    h(mod(i, 4) + 1) = h(mod(i, 4) + 1) + i
  end do
  if (any(h /= [2002000, 1999000, 2000000, 2001000])) error stop 'parallel do'

  grid = 1
  allocate (one, source=5)
  s = 7; z = (1, 0); seen = .false.; bits = 0
  !$omp target teams distribute parallel do num_teams(5) thread_limit(100) &
  !$omp& reduction(+:grid, s, one, z) reduction(.or.:seen) reduction(ior:bits)
  do i = 1, 600
    grid(mod(i, 3), -mod(i, 2)) = grid(mod(i, 3), -mod(i, 2)) + 1
    s = s + 1
    one = one + 2
    z(2) = z(2) + (1, 2)
    seen(2) = seen(2) .or. i == 599
    bits(3) = ior(bits(3), int(2**(i / 100), 1))
  end do
  if (any(grid /= 101) .or. s /= 607 .or. one /= 1205) error stop 'combined'
  if (any(z /= [(1, 0), (601, 1200)])) error stop 'complex'
  if (any(seen .neqv. [.false., .true., .false.]) .or. any(bits /= [0, 0, 127])) error stop 'bits'

  h = [5, 1000, 5, 5]
  call largest(h)
  if (any(h /= [100, 1000, 98, 99])) error stop 'dummy'

  h = 1
  !$omp target teams distribute num_teams(3) reduction(*:h)
  do i = 1, 8
    h(mod(i, 4) + 1) = h(mod(i, 4) + 1) * i
  end do
  if (any(h /= [32, 5, 12, 21])) error stop 'distribute'

  h = 0
  !$omp target teams distribute num_teams(2) private(part) reduction(+:h)
  do i = 1, 6
    part = i
    !$omp parallel do reduction(+:part)
    do j = 1, 400
      part(mod(j, 4) + 1) = part(mod(j, 4) + 1) + 1
    end do
    rows(:, i) = part
    h = h + part
  end do
  if (any(rows /= spread([(100 + i, i=1, 6)], 1, 4)) .or. any(h /= 621)) error stop 'nested'

  h = 0
  !$omp target parallel num_threads(37) thread_limit(37) reduction(+:h)
  h(2) = h(2) + 1
  if (omp_get_thread_num() == 5) h(3) = omp_get_num_threads()
  !$omp end target parallel
  if (any(h /= [0, 37, 37, 0])) error stop 'parallel'

  h = 1
  !$omp target parallel do simd num_threads(5) reduction(+:h, s)
  do i = 1, 100
    h(mod(i, 4) + 1) = h(mod(i, 4) + 1) + 1
    s = s + 1
  end do
  if (any(h /= 26)) error stop 'do simd'
contains
  subroutine largest(m)
    integer, parameter :: n = 4
    integer :: m(n), i
    !$omp target teams distribute parallel do simd num_teams(3) reduction(max:m)
    do i = 1, 100
      m(mod(i, n) + 1) = max(m(mod(i, n) + 1), i)
    end do
  end subroutine
end program
