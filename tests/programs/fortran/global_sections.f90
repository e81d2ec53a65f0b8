! Sections of `declare target` arrays are copied from where they start.
module globals
  implicit none
  integer :: a(10), m(0:3, 4)
  !$omp declare target(a, m)
contains
  integer function total()
    !$omp declare target
    total = sum(a)
  end function
end module

program global_sections
  use globals
  implicit none
  integer :: i, seen, b(10), n(0:3, 4)

  a = 0; m = 0
  !$omp target update to(a, m)
  a = [(i, i=1, 10)]; m = 1
  !$omp target update to(a(3:4), m(0:1, 2:3))
  !$omp target map(from:b, n)
  b = a; n = m
  a = 100
  !$omp end target
  if (any(b /= [0, 0, 3, 4, 0, 0, 0, 0, 0, 0])) error stop 'update to'
  if (any(n(0:1, 2:3) /= 1) .or. sum(n) /= 4) error stop 'with gaps'
  !$omp target update from(a(9:))
  if (any(a(8:) /= [8, 100, 100]) .or. a(1) /= 1) error stop 'update from'

  !$omp target map(always, tofrom:a(2:3)) map(from:seen)
  a(2) = -a(3)
  seen = total()
  !$omp end target
  if (any(a(:4) /= [1, -3, 3, 4]) .or. seen /= 800) error stop 'always'
end program
