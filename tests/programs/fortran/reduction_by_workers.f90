! flang has the workers of a generic kernel do its teams reduction. With no other kernel in the image,
! the optimiser could drop what the main thread leaves for them.
program reduction_by_workers
  implicit none
  integer :: i, k, count
  count = 0
  !$omp target teams num_teams(3) reduction(+:count) private(k)
  k = 2
  !$omp distribute parallel do reduction(+:count)
  do i = 1, 50
    count = count + k
  end do
  !$omp end target teams
  if (count /= 100) error stop 'the sum is wrong'
end program
