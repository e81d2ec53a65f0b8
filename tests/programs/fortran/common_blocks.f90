! Variables that share their storage with others are mapped one by one.
program common_blocks
  implicit none
  integer :: x(3), y(3), s, whole(6), half(3)
  common /both/ x, y, s
  equivalence (whole(4), half(1))
  save whole

  x = 1; y = 2; s = 3; whole = 4
  !$omp target map(x, y)
  x(1) = 5; y(2) = 6
  !$omp end target
  if (any([x, y] /= [5, 1, 1, 2, 6, 2])) error stop 'mapped'

  !$omp target
  y(3) = s + y(2)
  half(2) = s
  !$omp end target
  if (any([x, y] /= [5, 1, 1, 2, 6, 9])) error stop 'implicit'
  if (any(whole /= [4, 4, 4, 4, 3, 4])) error stop 'equivalence'
end program
