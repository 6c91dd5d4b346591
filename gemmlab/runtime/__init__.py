"""Running plans on real drivers, each in a worker process. Nothing here knows of GEMM."""
