! Reductions that LLVM's passes get wrong in flang's code, unless Ferry turns those off.
! RUN: default
!
! RUN: openmp-4.5
! FLAGS: -fopenmp-version=45
program nested_reductions
  use omp_lib
  implicit none
  integer :: n = 50, i, j
  real :: total

  ! The vectoriser loses every second term on gfx90a, under OpenMP 4.5.
  total = 0
  !$omp target teams distribute parallel do reduction(+:total)
  do i = 1, n
    !$omp simd reduction(+:total)
    do j = 1, n
      total = total + 1
    end do
  end do
  if (total /= n * n) error stop 'simd'

  ! This kernel stays generic, which crashes OpenMPOpt.
  total = 0
  !$omp target teams num_teams(4) reduction(+:total)
  !$omp parallel do reduction(+:total)
  do i = 1, n
    total = total + 1.0 / omp_get_num_teams()
  end do
  !$omp end target teams
  if (total /= n) error stop 'teams'
end program
