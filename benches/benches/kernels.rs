//! The convolver's SIMD kernels against their plain versions, at the sizes of a 2×2 FIR of full length at 48 kHz.

use std::hint::black_box;

use criterion::{Criterion, criterion_group, criterion_main};
use unbraid::internal::simd::{self, LANES, Lanes, Phasors, TILE, plain};

/// 46 partitions from each of two microphones.
const PRODUCTS: usize = 92;
/// The taps that are applied directly.
const TAPS: usize = 128;

fn complex_dot(criterion: &mut Criterion) {
    let bins = vec![Phasors { re: Lanes([0.5; LANES]), im: Lanes([-0.25; LANES]) }; 2 * PRODUCTS];
    let (a, b) = bins.split_at(PRODUCTS);
    let mut group = criterion.benchmark_group("complex_dot");
    for (name, kernel) in [("simd", simd::complex_dot as fn(&_, &_, &mut _)), ("plain", plain::complex_dot)] {
        group.bench_function(name, |bencher| {
            bencher.iter(|| kernel(black_box(a), black_box(b), black_box(&mut Phasors::default())))
        });
    }
}

fn correlate(criterion: &mut Criterion) {
    let (taps, input) = (vec![0.5; TAPS], vec![0.25; TAPS + TILE - 1]);
    let (taps, input) = (&taps[..], &input[..]);
    let mut group = criterion.benchmark_group("correlate");
    for (name, kernel) in [("simd", simd::correlate as fn(&_, &_, &mut _)), ("plain", plain::correlate)] {
        group.bench_function(name, |bencher| {
            bencher.iter(|| kernel(black_box(taps), black_box(input), black_box(&mut [0.0; TILE])))
        });
    }
}

criterion_group!(kernels, complex_dot, correlate);
criterion_main!(kernels);
