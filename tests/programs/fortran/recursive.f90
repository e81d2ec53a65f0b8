! A list can be assigned its own tail. LLVM cannot make PTX of a type that holds itself.
! DEVICES: amdgpu
module lists
  implicit none
  type :: node
    integer :: value = 0
    type(node), allocatable :: next
  end type
contains
  integer function last_two()
    !$omp declare target
    type(node) :: list
    allocate (list%next)
    allocate (list%next%next)
    list%next%value = 4
    list%next%next%value = 2
    list = list%next
    last_two = 10 * list%value + list%next%value
    if (allocated(list%next%next)) last_two = 0
  end function
end module

program recursive
  use lists
  implicit none
  integer :: got
  !$omp target map(from:got)
  got = last_two()
  !$omp end target
  if (got /= 42) error stop
end program
