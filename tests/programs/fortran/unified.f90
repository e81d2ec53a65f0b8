! Under unified shared memory, descriptors leave no mapping behind, and results come back.
program unified
  implicit none
  !$omp requires unified_shared_memory
  type :: field
    integer :: scale
    integer, allocatable :: v(:)
    integer :: total
  end type
  integer :: n

  do n = 1, 8
    call deeper(4 * n)
  end do
  call close_data()
  call components()
contains
  ! Moves the stack, so that each descriptor overlaps the place of the one before.
  subroutine deeper(n)
    integer :: n
    integer, volatile :: automatic(n)
    automatic = 0
    call shared_data()
  end subroutine

  subroutine shared_data()
    integer, allocatable :: a(:)
    allocate (a(3), source=0)
    !$omp target data map(tofrom: a)
    !$omp target
    a(1) = 1
    !$omp end target
    !$omp end target data
    if (a(1) /= 1) error stop 'shared data'
  end subroutine

  subroutine close_data()
    integer, allocatable :: a(:)
    allocate (a(3), source=1)
    !$omp target data map(close, tofrom: a)
    !$omp target
    a(1) = 2
    !$omp end target
    call through_another_descriptor(a)
    if (any(a /= 1)) error stop '`close` made no copy'
    !$omp end target data
    if (any(a /= [2, 3, 1])) error stop 'close data'
  end subroutine

  subroutine through_another_descriptor(b)
    integer :: b(:)
    !$omp target
    b(2) = 3
    !$omp end target
  end subroutine

  subroutine components()
    type(field) :: f
    f%scale = 3
    f%total = 0
    allocate (f%v(2), source=5)
    !$omp target enter data map(to: f%v)
    !$omp target
    f%total = f%scale * f%v(2)
    f%v(1) = 7
    !$omp end target
    !$omp target exit data map(from: f%v)
    if (f%total /= 15 .or. f%v(1) /= 7) error stop 'components'
  end subroutine
end program
