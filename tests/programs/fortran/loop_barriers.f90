! The threads wait for each other at the end of a `do` construct, also in a procedure.
module steps
  implicit none
contains
  subroutine reverse(from, to)
    !$omp declare target
    integer :: from(100), to(100), i
    !$omp do
    do i = 1, 100
      to(i) = from(101 - i) + 1
    end do
  end subroutine
end module

program loop_barriers
  use steps
  implicit none
  integer :: a(100), b(100), i, total

  a = 0; b = 0
  !$omp target parallel num_threads(40) map(a, b, total)
  !$omp do
  do i = 1, 100
    a(i) = i
  end do
  call reverse(a, b)
  !$omp do simd
  do i = 1, 100
    a(i) = b(101 - i) + 1
  end do
  !$omp masked
  total = sum(a)
  !$omp end masked
  !$omp end target parallel
  if (any(a /= [(i + 2, i=1, 100)]) .or. total /= 5250) error stop 'barriers'
end program
