! Each slow kernel stands beside its twin. Where two counts stand, the first is for sm_90.
module habits
  implicit none
  integer, parameter :: n = 256
contains
  subroutine across_columns(a)
    real(8), intent(inout) :: a(n, n)
    integer :: i, j
    !$omp target teams distribute parallel do collapse(2) map(a)
    do i = 1, n
      do j = 1, n
        a(i, j) = a(i, j) + 1 ! counts: requests 4096|2048 sectors 131072 ideal_sectors 32768
      end do
    end do
  end subroutine

  subroutine along_columns(a)
    real(8), intent(inout) :: a(n, n)
    integer :: i, j
    !$omp target teams distribute parallel do collapse(2) map(a)
    do j = 1, n
      do i = 1, n
        a(i, j) = a(i, j) + 1 ! counts: requests 4096|2048 sectors 32768 ideal_sectors 32768
      end do
    end do
  end subroutine
end module

program main
  use habits
  implicit none
  real(8), allocatable :: a(:, :)
  allocate (a(n, n), source=0d0)
  !$omp target data map(a)
  call across_columns(a)
  call along_columns(a)
  !$omp end target data
  if (any(a /= 2)) error stop 'wrong result'
end program
