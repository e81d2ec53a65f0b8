! Which team and thread get each iteration.
program schedules
  use omp_lib
  implicit none
  integer, parameter :: n = 48
  integer :: i, chunk, next, team(0:n - 1), thread(0:n - 1)
  integer(8) :: wide

  chunk = 5
  !$omp target teams distribute num_teams(3) dist_schedule(static, chunk)
  do i = 0, n - 1
    team(i) = omp_get_team_num()
  end do
  if (any(team /= [(mod(i / 5, 3), i=0, n - 1)])) error stop 'dist_schedule'

  !$omp target parallel do num_threads(4) schedule(static, chunk)
  do wide = 0, n - 1
    thread(wide) = omp_get_thread_num()
  end do
  if (any(thread /= [(mod(i / 5, 4), i=0, n - 1)])) error stop 'schedule'

  !$omp target teams distribute parallel do num_teams(2) num_threads(3) &
  !$omp& dist_schedule(static, 12) schedule(static, 2)
  do i = 0, n - 1
    team(i) = omp_get_team_num()
    thread(i) = omp_get_thread_num()
  end do
  if (any(team /= [(mod(i / 12, 2), i=0, n - 1)])) error stop 'both, teams'
  if (any(thread /= [(mod(i / 2, 3), i=0, n - 1)])) error stop 'both, threads'

  !$omp target teams distribute parallel do num_teams(2) num_threads(3) &
  !$omp& dist_schedule(static) schedule(static)
  do i = 0, n - 1
    thread(i) = 3 * omp_get_team_num() + omp_get_thread_num()
  end do
  if (any(thread /= [(i / 8, i=0, n - 1)])) error stop 'blocks'

  !$omp target parallel do num_threads(4) schedule(dynamic, 6)
  do i = 0, n - 1
    thread(i) = omp_get_thread_num()
  end do
  if (any(thread /= [(thread(i / 6 * 6), i=0, n - 1)])) error stop 'dynamic'

  next = 0
  !$omp target parallel do num_threads(4) ordered map(next)
  do i = 0, n - 1
    !$omp ordered
    thread(next) = i
    next = next + 1
    !$omp end ordered
  end do
  if (any(thread /= [(i, i=0, n - 1)])) error stop 'ordered'

  next = 0
  !$omp target parallel do num_threads(4) ordered schedule(static, 5) map(next)
  do i = 0, n - 1
    !$omp ordered
    thread(next) = omp_get_thread_num()
    next = next + 1
    !$omp end ordered
  end do
  if (any(thread /= [(mod(i / 5, 4), i=0, n - 1)])) error stop 'ordered chunks'
end program
