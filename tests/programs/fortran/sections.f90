! Array sections in `map` and `target update` name exactly their elements.
program sections
  implicit none
  type holder
    integer :: pad
    integer, allocatable :: v(:, :)
    integer :: w(4, 3)
  end type
  integer, allocatable :: a(:, :, :)
  integer :: b(6, 5, 4), want(6, 5, 4), i, j
  type(holder) :: h

  allocate (a(6, 5, 4), source=0)
  b = 0; want = 0; i = 2; j = 3
  !$omp target map(a(2:4, i, j))
  a(2:4, i, j) = 1
  !$omp end target
  call explicit_shape(b, 6, 5)
  want(2:4, i, j) = 1
  if (any(a /= want) .or. any(b /= want)) error stop 'offset'

  a = 0; b = 0; want = 0
  !$omp target data map(to:a, b)
  !$omp target
  a = 1; b = 1
  !$omp end target
  !$omp target update from(a(2:3, :, 2:3), b(2:3, :, 2:3))
  !$omp target update from(a(:, 2:3, 1:1), b(:, 2:3, 1:1))
  !$omp target update from(a(6, 4:5, :), b(6, 4:5, :)) if(i == 2)
  !$omp target update from(a(1:2, j:i, :), b(1:2, :, j:i))
  !$omp end target data
  want(2:3, :, 2:3) = 1; want(:, 2:3, 1) = 1; want(6, 4:5, :) = 1
  if (any(a /= want) .or. any(b /= want)) error stop 'gaps'

  allocate (h%v(-1:2, 3), source=0)
  h%w = 0
  !$omp target data map(h%v, h%w)
  h%v = 2; h%w = 2
  !$omp target update to(h%v(0:1, 2:3))
  !$omp target update to(h%w(2:3, 2:3))
  !$omp end target data
  if (sum(h%v) /= 8 .or. any(h%v(0:1, 2:3) /= 2)) error stop 'allocatable component'
  if (any(h%w /= h%v)) error stop 'component'
contains
  subroutine explicit_shape(x, n, m)
    integer :: n, m, x(0:n - 1, m, *)
    !$omp target map(x(1:3, i, j))
    x(1:3, i, j) = 1
    !$omp end target
  end subroutine
end program
