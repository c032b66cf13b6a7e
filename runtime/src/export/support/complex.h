#ifdef __cplusplus
#include <complex>
typedef std::complex<float> h5mpi_complex_f32;
typedef std::complex<double> h5mpi_complex_f64;
#else
typedef float _Complex h5mpi_complex_f32;
typedef double _Complex h5mpi_complex_f64;
#endif
