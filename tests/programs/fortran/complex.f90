! DEVICES: amdgpu
! flang 22 cannot compile ABS of a complex number for NVPTX.
program complex_size
  complex(8) :: large
  complex :: small
  large = (3d300, -4d300)
  small = (5, 12)
  !$omp target map(large, small)
  large = abs(large)
  small = abs(small / (0, 1))
  !$omp end target
  if (abs(large - 5d300) > 1d286 .or. small /= 13) error stop
end program
