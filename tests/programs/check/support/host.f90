! The host's own mistakes, which need `--check`. help.c explains the comments.
program host
  implicit none
  real(8), allocatable :: field(:, :), printed(:), copied(:), summed(:), copy(:)
  real(8) :: got
  character(80) :: text
  integer :: i
  allocate (field(0:9, 5), printed(2), copied(50), summed(50), source=0d0)
  !$omp target data map(field, printed, copied, summed)
  !$omp target teams distribute parallel do
  do i = 1, 2
    field(3, i + 3) = 1
    printed(i) = 1
    copied(i) = 1
    summed(i) = 1
  end do
  ! No kernel has written this.
  got = field(4, 4)
  ! CURE field: => !$omp $1
  got = got + field(3, 5) ! FINDS[all]: stale-host-read field
  ! CURE printed: => !$omp $1
  write (text, '(2f4.1)') printed ! FINDS[all]: stale-host-read printed
  ! CURE copied: => !$omp $1
  copy = copied ! FINDS[all]: stale-host-read copied
  ! CURE summed: => !$omp $1
  got = got + sum(summed) ! FINDS[all]: stale-host-read summed
  !$omp end target data
  if (got + copy(2) /= 4 .or. text /= ' 1.0 1.0') stop 1
end program
