! A `character` variable is mapped both ways, unless a clause says otherwise.
!
! RUN: default
!
! RUN: openmp-45
! FLAGS: -fopenmp-version=45
program characters
  implicit none
  character :: one
  character(20) :: long, kept
  one = 'a'; long = 'old'; kept = 'kept'
  !$omp target &
  !$omp& firstprivate(kept)
  one = 'b'
  long = kept
  kept = 'lost'
  !$omp end target
  if (one /= 'b' .or. long /= 'kept' .or. kept /= 'kept') error stop 'constant length'
  call mark(long(2:))
  if (long /= 'keXt') error stop 'assumed length'
contains
  subroutine mark(text)
    character(*) :: text
    !$omp target
    text(2:2) = 'X'
    !$omp end target
  end subroutine
end program
