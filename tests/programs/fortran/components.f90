! Derived types get their default values, and own the memory of their allocatable components.
! ENV: LIBOMPTARGET_HEAP_SIZE=64K
!
! RUN: owning
!
! RUN: finaliser
! ARGS: finaliser
! STATUS: failure
! STDERR: a derived type with a finaliser is not supported in kernels
module types
  implicit none
  type :: cell
    integer :: tag = 7
    real(8), allocatable :: v(:)
  end type
  type, extends(cell) :: patch
    character(3) :: name(2) = ['abc', 'def']
    type(cell) :: corners(2)
    character(:), allocatable :: label
    real, pointer :: link(:, :) => null()
    logical(2) :: flag = .true.
  end type
  type :: tree
    type(patch), allocatable :: children(:)
  end type
  type :: guarded
    integer :: n = 0
  contains
    final :: finish
  end type
contains
  subroutine finish(it)
    !$omp declare target
    type(guarded), intent(inout) :: it
    it%n = -1
  end subroutine

  subroutine expect(holds, what)
    !$omp declare target
    logical, intent(in) :: holds
    character(*), intent(in) :: what
    if (.not. holds) error stop what
  end subroutine

  subroutine take_cell(to, from)
    !$omp declare target
    type(cell), intent(inout) :: to
    class(cell), intent(in) :: from
    to = from
  end subroutine

  ! Its callers take the heap many times over, unless all of this is freed.
  subroutine locals(n)
    !$omp declare target
    integer, intent(in) :: n
    type(cell) :: a(n), b(n)
    type(cell), allocatable :: grown(:), moved(:)
    type(tree) :: root, copy
    call expect(all(a%tag == 7) .and. .not. allocated(a(n)%v), 'defaults')
    a(1)%v = [1, 2, 3]
    allocate (b(2)%v(100))
    b = a
    a(1)%v(2) = 20
    call expect(b(1)%v(2) == 2 .and. .not. allocated(b(2)%v), 'an array is copied deeply')
    a = a(n:1:-1)
    call expect(a(n)%v(2) == 20 .and. .not. allocated(a(1)%v), 'overlap')
    grown = [a, b(1)]
    grown = cshift(grown, -1)
    call move_alloc(grown, moved)
    allocate (grown, source=moved)
    moved(1)%v = 0
    call expect(size(grown) == n + 1 .and. grown(1)%v(3) == 3 .and. b(1)%v(3) == 3, 'expressions')

    allocate (root%children(2))
    call expect(root%children(2)%name(2) == 'def' .and. root%children(2)%corners(2)%tag == 7, 'nested')
    call expect(logical(root%children(1)%flag) .and. .not. associated(root%children(1)%link), 'last')
    root%children(2)%label = 'leaf'
    root%children(2)%corners(2) = b(1)
    allocate (root%children(2)%v(-1:50), source=4d0)
    call take_cell(a(1), root%children(2))
    call expect(a(1)%v(50) == 4 .and. a(2)%tag == 7 .and. .not. allocated(a(2)%v), 'of an extension')
    copy = root
    root%children(2)%corners(2)%v = 0
    associate (leaf => copy%children(2))
      call expect(leaf%label == 'leaf' .and. leaf%corners(2)%v(3) == 3 .and. lbound(leaf%v, 1) == -1, 'a tree')
    end associate
  end subroutine

  subroutine copy_guarded(to, from)
    !$omp declare target
    type(guarded) :: to(:), from(:)
    to = from
  end subroutine
end module

program components
  use types
  implicit none
  type(cell) :: left, right
  type(guarded) :: first(2), second(2)
  integer :: i, arguments
  arguments = command_argument_count()
  !$omp target map(to:arguments, first, second)
  if (arguments > 0) call copy_guarded(first, second)
  do i = 1, 200
    call locals(3)
  end do
  !$omp end target

  left%v = [0, 0, 0]
  right = cell(9, [1, 2, 3])
  !$omp target map(left, left%v) map(to:right, right%v)
  left = right
  !$omp end target
  call expect(left%tag == 9 .and. all(left%v == [1, 2, 3]), 'a mapped component stays in place')
end program
