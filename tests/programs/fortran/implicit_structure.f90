! A structure with an allocatable component, which no clause names.
program implicit_structure
  implicit none
  type grid
    integer :: n
    real, allocatable :: v(:)
    integer :: last
  end type
  type(grid) :: g
  integer :: i

  allocate (g%v(64), source=0.)
  g%n = 64
  !$omp target teams distribute parallel do
  do i = 1, g%n
    g%v(i) = i
    if (i == g%n) g%last = i
  end do
  if (g%v(7) /= 7 .or. g%last /= 64) error stop 'unmapped'

  ! Here the component is present, and the kernel needs no more.
  !$omp target enter data map(to:g%v)
  !$omp target teams distribute parallel do
  do i = 1, 64
    g%v(i) = 2 * g%v(i)
  end do
  !$omp target exit data map(from:g%v)
  if (g%v(7) /= 14 .or. g%n /= 64) error stop 'partly present'

  !$omp target data map(g, g%v)
  !$omp target teams distribute parallel do
  do i = 1, g%n
    g%v(i) = g%v(i) + g%last
  end do
  !$omp end target data
  if (g%v(7) /= 78) error stop 'present'
end program
