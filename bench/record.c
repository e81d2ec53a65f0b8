// What recording adds to one launch with 1 GiB on the device, and what writing those bytes costs.
//
//   record launch      the seconds of that launch, and the process's peak memory beyond the data
//   record write N     the seconds to write the same data to N files in the working directory
#include <fcntl.h>
#include <omp.h>
#include <unistd.h>

#include "memory.h"

enum { BYTES = 1 << 30, COUNT = BYTES / sizeof(long) };

static int write_file(int number, const char *data) {
  char name[32];
  snprintf(name, sizeof name, "written-%d", number);
  int file = open(name, O_WRONLY | O_CREAT | O_EXCL, 0666);
  for (long done = 0; done < BYTES;) {
    long written = write(file, data + done, BYTES - done);
    if (written <= 0)
      return perror(name), 1;
    done += written;
  }
  return close(file);
}

int main(int count, char **arguments) {
  // This is for the host device, where the host can fill device memory and needs no copy of its own.
  long *data = omp_target_alloc(BYTES, 0);
  if (!data || count < 2)
    return 2;
  for (long i = 0; i < COUNT; i++)
    data[i] = i * 2654435761;

  double start = omp_get_wtime();
  if (strcmp(arguments[1], "launch") == 0) {
#pragma omp target is_device_ptr(data)
    data[COUNT - 1] += 1;
  } else {
    for (int number = 0; count > 2 && number < atoi(arguments[2]); number++)
      if (write_file(number, (char *)data))
        return 1;
  }
  printf("seconds\t%f\n", omp_get_wtime() - start);
  printf("extra_kib\t%ld\n", status_kib("VmHWM:") - BYTES / 1024);
}
