use super::{finder::Finder, regression::Regression, spectra::Spectra, *};
use crate::{measure::speech_like, numerics::convolve};

const RATE: usize = 16_000;

fn voice(seed: u64, frames: usize) -> Vec<f32> {
    speech_like(seed, RATE as u32, frames)
}

fn power(samples: impl IntoIterator<Item = f32>) -> f32 {
    samples.into_iter().map(|sample| sample * sample).sum()
}

#[test]
fn overlap_save_subtracts_the_convolution() {
    let (inputs, mut fir) = (Signals(vec![voice(1, 3000), voice(2, 3000)]), Fir::zeros(1, 2, 200));
    (0..2).for_each(|input| fir.response_mut(0, input).copy_from_slice(&voice(3 + input as u64, 200)));
    let [first, second] = [0, 1].map(|input| convolve(&inputs.0[input], fir.response(0, input)));
    let residual = Signals::zeros(1, 2777).less(&fir, &inputs);
    let errors = residual.0[0].iter().zip(223..).map(|(sample, frame)| sample + first[frame] + second[frame]);
    assert!(power(errors) < 1e-10 * power(first.clone()));
}

#[test]
fn the_regression_finds_a_fir_from_two_inputs() {
    let shape = Shape::of_loudspeaker(&Config { playback: 2, ..Config::new(1, RATE as u32) });
    let (frames, mut fir) = (6 * RATE, Fir::zeros(1, 2, shape.taps));
    (fir.response_mut(0, 0)[300], fir.response_mut(0, 0)[2001], fir.response_mut(0, 1)[777]) = (1.0, -0.3, 0.5);
    let inputs = Signals([1, 2].map(|seed| voice(seed, shape.past_frames() + frames)).into());
    let outputs = Signals::zeros(1, frames).less(&fir, &inputs);

    let oldest = shape.past_frames() - *shape.lags.end() as usize * shape.hop;
    let regressors = Spectra::of(&shape, &inputs, oldest..inputs.frames());
    let spectra = Spectra::of(&shape, &outputs, 0..frames - shape.ahead_frames());
    let (powers, mut regression) = (spectra.powers(spectra.windows), Regression::new(&shape));
    regression.observe(&shape, 0.0, [&regressors, &spectra], &powers, &powers.mean());
    let residual = outputs.clone().less(&regression.solve(&shape, 1e-3).unwrap(), &inputs);
    let ratio = power(residual.0.concat()) / power(outputs.0.concat());
    assert!(ratio < 1e-3, "{ratio}");
}

#[test]
fn the_finder_is_clear_only_about_an_echo_that_is_there() {
    let (played, near) = (voice(1, 6 * RATE), voice(2, 6 * RATE));
    for (delay, gain) in [(0, 1.0), (777, -0.5), (RATE / 2, 0.5), (777, 0.0)] {
        let heard: Vec<_> = (RATE..6 * RATE).map(|frame| near[frame] + gain * played[frame - delay]).collect();
        let mut finder = Finder::new(RATE as u32);
        let probes = (2 * RATE..5 * RATE).step_by(4096).map(|end| {
            finder.observe(&Signals(vec![heard[..end].to_vec()]), &Signals(vec![played[..end + RATE].to_vec()]))
        });
        let found = probes.last().unwrap();
        assert_eq!(found.is_clear, gain != 0.0, "at {delay}");
        assert!(gain == 0.0 || (found.frames - delay as f64).abs() < 1.0, "{} for {delay}", found.frames);
    }
}
