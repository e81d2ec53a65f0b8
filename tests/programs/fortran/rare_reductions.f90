! Reductions in `sections`, which flang compiles only for NVPTX, and of the program's own kind.
! DEVICES: nvptx
program rare_reductions
  implicit none
  type pair
    integer :: a
    real(8) :: b
  end type
  !$omp declare reduction(add:pair:omp_out = pair(omp_out%a + omp_in%a, omp_out%b + omp_in%b)) &
  !$omp& initializer(omp_priv=pair(0, 0))
  type(pair) :: s
  integer :: i, h(3)

  h = 0
  !$omp target parallel num_threads(3)
  !$omp sections reduction(+:h)
  !$omp section
  h(1) = h(1) + 1
  !$omp section
  h(1:2) = h(1:2) + 10
  !$omp end sections
  !$omp end target parallel
  if (any(h /= [11, 10, 0])) error stop 'sections'

  s = pair(1, 1)
  !$omp target teams distribute parallel do num_teams(3) reduction(add:s)
  do i = 1, 1000
    s%a = s%a + 1
    s%b = s%b + 2
  end do
  if (s%a /= 1001 .or. s%b /= 2001) error stop 'declare reduction'
end program
