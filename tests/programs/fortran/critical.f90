! `critical` excludes the other threads, and the lanes of an AMD wave enter it in turn.
! OPT: -O0 -O2
!
! RUN: count
!
! RUN: turns
! DEVICES: amdgpu
! ARGS: turns
! ENV: FERRY_VGPU_SEED=1
program critical
  use omp_lib
  implicit none
  integer :: tally(2), k, order(64)

  tally = 0
  !$omp target parallel do num_threads(128) map(tofrom:tally)
  do k = 1, 128
    !$omp critical (outer)
    tally(1) = tally(1) + 1
    !$omp critical (inner)
    tally(2) = tally(2) + k
    !$omp end critical (inner)
    !$omp end critical (outer)
  end do
  if (any(tally /= [128, 8256])) error stop 'count'

  k = 0
  !$omp target parallel num_threads(64) map(k, order)
  if (mod(omp_get_thread_num(), 2) == 1) then
    !$omp critical
    k = k + 1
    order(k) = omp_get_thread_num()
    !$omp end critical
  end if
  !$omp end target parallel
  if (k /= 32 .or. sum(order(:32)) /= 1024) error stop 'some lanes'
  if (command_argument_count() > 0 .and. any(order(2:32) < order(:31))) error stop 'turns'
end program
