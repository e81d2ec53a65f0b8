reverse: main.o reverse.o
	$(NVCC) $^ -lcudart -o $@

reverse.o: reverse.cu
	$(NVCC) -O2 -lineinfo -gencode arch=compute_80,code=sm_80 -Xcompiler -Wall,-fPIC -MMD -c $<
