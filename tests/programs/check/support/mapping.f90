! Mapping bugs. The comments are as in scenarios.h.
module state
  implicit none
  integer, parameter :: n = 100
  integer :: scale = 1
  !$omp declare target(scale)

  type :: vector
    integer :: length
    integer, pointer :: items(:)
  end type

  type :: padded
    integer :: tag
    real(8) :: value
  end type
contains
  subroutine stale(bug)
    logical, intent(in) :: bug
    real(8), allocatable :: a(:)
    real(8) :: b(n)
    integer :: i
    allocate (a(n), source=1d0)
    !$omp target data map(to: a)
    a(5) = 2
    scale = 3
    !$omp target update to(a, scale) if(.not. bug)
    !$omp target teams distribute parallel do map(from: b)
    do i = 1, n
      b(i) = a(i) + 1 ! FINDS[all]: stale-data a
      b(i) = b(i)*scale ! FINDS[all]: stale-data scale
    end do
    !$omp end target data
  end subroutine

  subroutine unset(bug)
    logical, intent(in) :: bug
    integer :: total(n), i
    total = 1
    !$omp target data map(tofrom: total) if(.not. bug)
    !$omp target teams distribute parallel do map(from: total)
    do i = 1, n
      total(i) = total(i) + i ! FINDS[all]: uninitialized-read total
    end do
    !$omp end target data
  end subroutine

  subroutine lost(bug)
    logical, intent(in) :: bug
    integer, allocatable :: doubled(:)
    integer :: i
    allocate (doubled(n), source=4)
    !$omp target enter data map(to: doubled)
    !$omp target teams distribute parallel do
    do i = 1, n
      doubled(i) = 2*doubled(i) ! FINDS[all]: lost-result doubled
    end do
    !$omp target update from(doubled) if(.not. bug)
    !$omp target exit data map(delete: doubled)
  end subroutine

  subroutine clobbered(last)
    integer, intent(in) :: last
    integer :: most(n), i
    most = 1
    !$omp target map(from: most) ! FINDS[all]: clobbered-host-data most
    do i = 1, last
      most(i) = 2
    end do
    !$omp end target
  end subroutine

  subroutine beyond(last)
    integer, intent(in) :: last
    integer :: part(n), i
    part = 0
    !$omp target teams distribute parallel do map(tofrom: part(1:50))
    do i = 1, last
      part(i) = i ! FINDS[all]: out-of-bounds part
    end do
  end subroutine

  subroutine shallow(bug)
    logical, intent(in) :: bug
    type(vector) :: v
    integer :: last
    v%length = n
    allocate (v%items(n), source=7)
    !$omp target data map(to: v)
    !$omp target data map(to: v%items) if(.not. bug)
    !$omp target map(from: last)
    last = v%items(v%length) ! FINDS[all]: unmapped-pointer v
    !$omp end target
    !$omp end target data
    !$omp end target data
  end subroutine

  subroutine skipped(bug)
    logical, intent(in) :: bug
    integer :: absent(n)
    absent = 1
    !$omp target data map(to: absent) if(.not. bug)
    !$omp target update to(absent) ! FINDS[all]: skipped-update absent
    !$omp end target data
  end subroutine

  subroutine padding()
    type(padded) :: made(n), copied(n)
    integer :: i
    !$omp target data map(from: made, copied)
    !$omp target teams distribute parallel do
    do i = 1, n
      made(i)%tag = i
      made(i)%value = i
    end do
    !$omp target teams distribute parallel do
    do i = 1, n
      copied(i) = made(n + 1 - i)
    end do
    !$omp end target data
  end subroutine
end module

program scenarios
  use state
  implicit none
  character(8) :: word
  logical :: bug
  call get_command_argument(2, word)
  bug = word == 'bug'
  call stale(bug)
  call unset(bug)
  call lost(bug)
  call clobbered(merge(n - 1, n, bug))
  call beyond(merge(51, 50, bug))
  call shallow(bug)
  call skipped(bug)
  call padding()
end program
