//! The limits, and why data or settings are refused.

/// The most channels that [`Ica::fit`](super::Ica::fit) takes.
pub const MAX_CHANNELS: usize = 256;
/// The most components for the algorithms whose memory grows as N⁴.
pub const MAX_TENSOR_COMPONENTS: usize = 32;

/// Data or settings that cannot be analysed.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum IcaError {
    /// There are no channels, or more than [`MAX_CHANNELS`].
    #[error("the data must have 1 to {max} channels, a column each with a row per sample, but has {0} columns", max = MAX_CHANNELS)]
    Channels(usize),
    /// The method needs memory that grows as N⁴, and N is over [`MAX_TENSOR_COMPONENTS`].
    #[error("this method takes at most {max} components, not {0}; ask for fewer, or use FastICA", max = MAX_TENSOR_COMPONENTS)]
    TensorTooLarge(usize),
    /// No components were asked for, or more than there is room for.
    #[error("the data can give 1 to {available} components, not {asked}")]
    Components {
        /// The components asked for.
        asked: usize,
        /// The most there can be.
        available: usize,
    },
    /// There are too few samples.
    #[error("at least {needed} samples are needed, a row each with a column per channel, but there are {samples} rows")]
    TooFewSamples {
        /// The samples there are.
        samples: usize,
        /// The fewest that will do.
        needed: usize,
    },
    /// The data holds a NaN or an infinity.
    #[error("the data is not finite at row {row}, column {column}; remove or replace that value")]
    NonFinite {
        /// The value's sample, from 0.
        row: usize,
        /// The value's channel, from 0.
        column: usize,
    },
    /// A channel is constant, or is a combination of others.
    #[error(
        "the data is rank-deficient: its rank is {rank}, too low for {components} components; \
         remove constant or duplicated channels, or ask for fewer components"
    )]
    RankDeficient {
        /// The dimensions in which the data varies.
        rank: usize,
        /// The components asked for.
        components: usize,
    },
    /// A matrix has the wrong number of rows or columns.
    #[error("the {name} must be {}×{}, but is {}×{}", .expected.0, .expected.1, .actual.0, .actual.1)]
    Shape {
        /// Which matrix.
        name: &'static str,
        /// The rows and columns that it should have.
        expected: (usize, usize),
        /// The rows and columns that it has.
        actual: (usize, usize),
    },
    /// No method has this name.
    #[error("there is no method called {0:?}; choose one of {known}", known = super::named::names())]
    UnknownMethod(String),
    /// A variant was given that the method has no use for.
    #[error("the method {method} has no {option}; leave it out, or choose one of {}", .methods.join(", "))]
    Inapplicable {
        /// The variant's name.
        option: &'static str,
        /// The method chosen.
        method: String,
        /// The methods that have the variant.
        methods: &'static [&'static str],
    },
    /// The caller of [`Ica::fit_until`](super::Ica::fit_until) stopped it.
    #[error("the analysis was stopped")]
    Stopped,
    /// A setting is impossible, or does not apply to the algorithm.
    #[error("{0}")]
    Setting(&'static str),
}

pub(super) fn check_shape(
    name: &'static str,
    actual: (usize, usize),
    expected: (usize, usize),
) -> Result<(), IcaError> {
    if actual == expected { Ok(()) } else { Err(IcaError::Shape { name, expected, actual }) }
}
