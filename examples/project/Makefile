CFLAGS ?= -O2

squares: main.o libfill.a libsum.so
	$(CC) $(LDFLAGS) main.o -L. -lfill -lsum -Wl,-rpath,'$$ORIGIN' $(LDLIBS) -o $@

libfill.a: fill.o
	$(AR) rcs $@ $^

libsum.so: sum.c
	$(CC) $(CFLAGS) $(LDFLAGS) -fPIC -shared $< $(LDLIBS) -o $@

main.o fill.o libsum.so: project.h

clean:
	$(RM) squares *.o *.a *.so

.PHONY: clean
