! Races. The comments are as in scenarios.h.
program races
  implicit none
  integer, parameter :: n = 1000
  character(8) :: word
  real(8) :: total, work(2), a(n + 1), b(n)
  integer :: i, shift
  call get_command_argument(2, word)
  shift = merge(1, 0, word == 'bug')
  a = [(i, i = 1, n + 1)]
  total = 0
  work = 0
  if (shift == 1) then
    !$omp target teams distribute parallel do map(total)
    do i = 1, n
      total = total + a(i) ! FINDS[all]: data-race total HELP reduction(+:total)
    end do
    !$omp target teams distribute parallel do map(work) map(from: b)
    do i = 1, n
      work(1) = a(i) ! FINDS[all]: data-race work HELP private(work)
      b(i) = 2 * work(1)
    end do
  else
    !$omp target teams distribute parallel do reduction(+: total, work)
    do i = 1, n
      total = total + a(i)
      work(2) = work(2) + 1
    end do
    !$omp target teams distribute parallel do private(work) map(from: b)
    do i = 1, n
      work(1) = a(i)
      b(i) = 2 * work(1)
    end do
  end if
  !$omp target teams distribute parallel do map(a)
  do i = 1, n
    a(i) = a(i + shift) + 1 ! FINDS[all]: data-race a HELP iterations depend on each other
  end do
end program
