! Help that must be legal Fortran. help.c explains the comments.
module buffers
  implicit none
  real, pointer :: current(:)
  real(8), allocatable :: left(:)
  !$omp declare target(current)
contains
  real function peek(k)
    !$omp declare target
    integer, intent(in) :: k
    peek = current(k) ! FINDS[all]: stale-data current
  end function
end module

program help
  use buffers
  implicit none
  logical :: right = .true.
  call rebound
  call left_mapped
  call in_common(right)
  call scalars
  call own_bounds
  call summed
  if (.not. right) stop 1
contains
  subroutine rebound
    real, allocatable, target :: old(:), new(:)
    real :: seen(2)
    allocate (old(20), source=1.0)
    allocate (new(20), source=2.0)
    !$omp target enter data map(to: old, new)
    current => old
    !$omp target enter data map(always, to: current)
    !$omp target map(from: seen(1:1))
    seen(1) = peek(5)
    !$omp end target
    current => new
    ! This does not cure it, and so must not hide it.
    !$omp target update to(current)
    ! CURE current: => !$omp $1
    !$omp target map(tofrom: seen)
    seen(2) = peek(5)
    !$omp end target
    !$omp target exit data map(delete: old, new)
    right = right .and. all(seen == [1, 2])
  end subroutine

  subroutine left_mapped
    integer :: i
    allocate (left(1000), source=0d0)
    !$omp target enter data map(to: left) ! NOTES[all]: still-mapped left
    !$omp target teams distribute parallel do
    do i = 1, 1000
      left(i) = i
    end do
    ! CURE left: => !$omp $1
    right = right .and. left(7) == 7
  end subroutine

  subroutine scalars
    integer :: i, s, own, temporary, out(100)
    s = 0
    own = 0
    temporary = 0
    !$omp target ! CURE s: target => target $1
    !$omp teams distribute parallel do reduction(+:s) ! FINDS[all]: lost-result s
    do i = 1, 100
      s = s + i
    end do
    !$omp end target
    !$omp target map(from: out) &
    !$omp firstprivate(own)
    own = 1
    do i = 1, 100
      temporary = 2*i
      out(i) = temporary
    end do
    !$omp end target
    right = right .and. s + own + temporary == 5050
  end subroutine

  subroutine own_bounds
    real :: grid(0:4, -2:9), got
    grid = 0
    !$omp target data map(to: grid)
    grid(3, 7) = 1
    ! CURE grid: => !$omp $1
    !$omp target map(from: got)
    got = grid(3, 7) ! FINDS[all]: stale-data grid
    !$omp end target
    !$omp end target data
    right = right .and. got == 1
  end subroutine

  subroutine summed
    integer :: i, total
    total = 0
    !$omp target teams distribute parallel do map(total) ! CURE total: map(total) => $1
    do i = 1, 100
      total = total + i ! FINDS[all]: data-race total
    end do
    right = right .and. total == 5050
  end subroutine
end program

subroutine in_common(right)
  logical :: right
  real :: x(8), y
  common /blk/ x
  !$omp declare target (/blk/)
  x = 3
  ! CURE /blk/: => !$omp $1
  !$omp target map(from: y)
  y = x(2) ! FINDS[all]: stale-data /blk/
  !$omp end target
  right = right .and. y == 3
end subroutine
