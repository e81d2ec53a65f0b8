! The code around a parallel region runs once in each team, and shares its variables with the region.
! OPT: -O0 -O2
module rows
  implicit none
contains
  subroutine add_up(n, result)
    !$omp declare target
    integer :: n, result, j, terms(50)
    !$omp parallel do
    do j = 1, n
      terms(j) = j
    end do
    result = result + sum(terms(:n))
  end subroutine
end module

program sequential_code
  use omp_lib
  use rows
  implicit none
  integer, parameter :: n = 50
  integer :: i, j, k, total, count, y(n), threads(n), small(n), large(5000), levels(n)

  y = 1
  !$omp target teams distribute num_teams(3) thread_limit(8) private(total)
  do i = 1, n
    total = i
    !$omp parallel do reduction(+:total)
    do j = 1, n
      total = total + j
      if (j == 1) threads(i) = omp_get_num_threads()
    end do
    y(i) = y(i) + total
  end do
  if (any(y /= [(1276 + i, i=1, n)])) error stop 'around a loop'
  if (any(threads /= 8)) error stop 'threads'

  !$omp target teams distribute num_teams(1) private(small, large) map(from:y)
  do i = 1, 4
    !$omp parallel do
    do j = 1, 5000
      large(j) = i
      if (j <= n) small(j) = j
    end do
    y(i) = sum(small) + sum(large)
  end do
  if (any(y(:4) /= [(1275 + 5000 * i, i=1, 4)])) error stop 'arrays of a team'

  count = 0
  !$omp target map(count) private(large)
  count = count + 1
  !$omp parallel do
  do i = 1, 5000
    large(i) = count
  end do
  count = count + sum(large)
  !$omp end target
  if (count /= 5001) error stop 'in target'

  count = 0
  !$omp target teams num_teams(3) reduction(+:count)
  count = count + 1
  !$omp distribute parallel do reduction(+:count)
  do i = 1, n
    count = count + 10
  end do
  !$omp end target teams
  if (count /= 503) error stop 'in teams'

  count = 0; total = 0
  !$omp target teams num_teams(1) reduction(+:count, total)
  !$omp distribute parallel do num_threads(32) reduction(+:total) private(k)
  do i = 1, n
    !$omp atomic capture
    count = count + 1
    k = count
    !$omp end atomic
    total = total + k
  end do
  !$omp end target teams
  if (count /= n .or. total /= 1275) error stop 'a copy for the team'

  count = 0
  !$omp target teams num_teams(3) reduction(+:count) private(k)
  k = 2
  !$omp distribute parallel do reduction(+:count)
  do i = 1, n
    count = count + k
  end do
  !$omp end target teams
  if (count /= 2 * n) error stop 'reduced only in the loop'

  ! `count` is firstprivate on the target, and so shared by its threads.
  count = 0; y = 0
  !$omp target parallel do private(k)
  do i = 1, n
    !$omp atomic capture
    count = count + 1
    k = count
    !$omp end atomic
    y(k) = 1
  end do
  if (any(y /= 1) .or. count /= 0) error stop 'atomic'

  y = 0
  !$omp target parallel num_threads(5)
  !$omp do reduction(+:count)
  do i = 1, n
    count = count + 1
  end do
  y(omp_get_thread_num() + 1) = count
  !$omp end target parallel
  if (any(y(:5) /= n)) error stop 'after a reduction'

  !$omp target teams distribute num_teams(2)
  do i = 1, n
    !$omp parallel num_threads(4)
    !$omp masked
    !$omp parallel
    levels(i) = 10 * omp_get_level() + omp_get_num_threads()
    !$omp end parallel
    !$omp end masked
    !$omp end parallel
  end do
  if (any(levels /= 21)) error stop 'nested'

  count = 1
  !$omp target map(count)
  call add_up(n, count)
  !$omp end target
  if (count /= 1276) error stop 'in a procedure'

  count = 3
  !$omp target map(levels)
  count = count + 4
  !$omp parallel do
  do i = 1, n
    levels(i) = count
  end do
  !$omp end target
  if (any(levels /= 7)) error stop 'a changed argument'
end program
