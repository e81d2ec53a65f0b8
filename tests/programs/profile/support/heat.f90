! Maps its arrays on every step, under other names than the loop has for them, and prints on the way.
module solver
  implicit none
contains
  subroutine diffuse(old, new, rate, n)
    integer, intent(in) :: n
    real(8), intent(in) :: old(:), rate(n)
    real(8), intent(inout) :: new(:)
    integer :: i
    !$omp target teams distribute parallel do map(to: old, rate(1:n)) map(tofrom: new)
    do i = 2, n - 1
      new(i) = old(i) + rate(i) * (old(i - 1) - 2 * old(i) + old(i + 1))
    end do
  end subroutine
end module

program heat
  use solver
  implicit none
  integer, parameter :: cells = 512
  real(8), allocatable :: t(:), half(:)
  real(8) :: conductivity(cells)
  integer :: step
  allocate(t(cells), half(cells))
  t = 1
  t(cells / 2) = 100
  half = t
  conductivity = 0.2d0
  do step = 1, 50
    call diffuse(t, half, conductivity, cells)
    call diffuse(half, t, conductivity, cells)
    if (mod(step, 25) == 0) then
      print '(f8.4)', t(cells / 2)
    end if
  end do
  print '(f8.4)', half(cells / 2)
end program
