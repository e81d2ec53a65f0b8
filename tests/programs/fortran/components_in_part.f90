! A section of a structure's last component maps nothing beyond that structure.
program components_in_part
  implicit none
  type record
    sequence
    integer :: tag
    integer :: values(24)
  end type
  ! They lie side by side.
  type(record) :: x, y
  common /both/ x, y
  integer :: i

  x%tag = 1; y%tag = 2
  x%values = [(i, i=1, 24)]; y%values = x%values
  !$omp target data map(to:x%tag, y%tag) map(x%values(20:23), y%values(20:23))
  !$omp target map(x%tag, y%tag, x%values(21:22), y%values(21:22))
  x%values(21) = -x%tag
  y%values(22) = -y%tag
  !$omp end target
  x%values(24) = 0
  !$omp end target data
  if (any(x%values(19:) /= [19, 20, -1, 22, 23, 0])) error stop 'first'
  if (any(y%values(19:) /= [19, 20, 21, -2, 23, 24])) error stop 'second'
end program
