! A kernel with a task still runs its parallel region on many threads. flang crashes on tasks for AMD GPUs.
! DEVICES: nvptx
! OPT: -O0 -O2
program task_and_region
  use omp_lib
  implicit none
  integer :: a(100), i, x, threads

  !$omp target map(a, threads)
  x = 1
  !$omp task shared(x)
  x = x + 2
  !$omp end task
  !$omp taskwait
  !$omp parallel do
  do i = 1, 100
    a(i) = x
    if (i == 1) threads = omp_get_num_threads()
  end do
  !$omp end target
  if (any(a /= 3)) error stop 'values'
  if (threads == 1) error stop 'threads'
end program
