! The default is OpenMP 5.2, and the user's own choice wins.
! DEVICES: amdgpu
! FLAGS: -cpp
!
! RUN: default
! STDOUT: ^202111$
!
! RUN: chosen
! FLAGS: -fopenmp-version=50
! STDOUT: ^201811$
program openmp_version
  use iso_c_binding
  implicit none
  real, target :: a(10)
  type(c_ptr) :: on_device
  a = 1
  !$omp target data map(a)
  !$omp target data use_device_addr(a)
  on_device = c_loc(a)
  !$omp end target data
  !$omp target
  a = 2
  !$omp end target
  !$omp end target data
  if (any(a /= 2) .or. c_associated(on_device, c_loc(a))) error stop
  print '(i0)', _OPENMP
end program
