! Array components whose lower bounds are not 1, mapped one by one.
program component_bounds
  implicit none
  type inner
    integer :: line(-1:3)
  end type
  type outer
    integer :: tag
    integer :: plane(0:2, 0:3)
    type(inner) :: part
  end type
  type(outer) :: x
  integer, allocatable :: own(:)

  x%tag = 7; x%plane = 1; x%part%line = 2; own = [3, 4]
  !$omp target map(to:x%tag) map(x%plane, x%part%line(0:2)) firstprivate(own)
  x%plane(2, 3) = x%tag
  x%part%line(2) = x%part%line(0) + own(2)
  !$omp end target
  if (sum(x%plane) /= 18 .or. any(x%part%line /= [2, 2, 2, 6, 2])) error stop 'target'

  x%plane = 1
  !$omp target enter data map(to:x%plane(:, 1:2))
  x%plane = 2
  !$omp target update to(x%plane(1:2, 1:2))
  !$omp target data map(present, alloc:x%plane(:, 1:2))
  !$omp target map(x%plane(:, 1:2))
  x%plane(:, 1:2) = 10 * x%plane(:, 1:2)
  !$omp end target
  !$omp end target data
  if (any(x%plane /= 2)) error stop 'present'
  !$omp target exit data map(from:x%plane(:, 1:2))
  if (any([x%plane] /= [2, 2, 2, 10, 20, 20, 10, 20, 20, 2, 2, 2])) error stop 'sections'
end program
