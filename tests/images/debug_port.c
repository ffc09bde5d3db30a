// Copies its input to the port that Bochs prints, which is far faster than an emulated serial line.
#include <sys/io.h>
#include <unistd.h>

int main(void) {
  const unsigned short port = 0xe9;
  char buffer[4096];
  if (ioperm(port, 1, 1) != 0) return 1;
  for (ssize_t size = 0; (size = read(0, buffer, sizeof buffer)) > 0;) outsb(port, buffer, size);
  return 0;
}
