//! A tuple as the arguments of a call.

use serde::Serialize;

use super::error::Misfit;
use super::ser::{self, to_value};
use crate::error::Error;
use crate::value::Value;

/// The arguments of [`Service::invoke`](crate::Service::invoke): a tuple of up to 16 values that can be
/// serialized. Write `()` for none, and `(value,)` for one.
#[diagnostic::on_unimplemented(note = "arguments are a tuple: `()` for none, `(value,)` for one")]
pub trait Arguments {
    #[doc(hidden)]
    fn values(&self) -> Vec<Result<Value, Error>>;
}

macro_rules! tuples {
    () => {
        impl Arguments for () {
            fn values(&self) -> Vec<Result<Value, Error>> {
                Vec::new()
            }
        }
    };
    ($first:ident $($rest:ident)*) => {
        impl<$first: Serialize, $($rest: Serialize),*> Arguments for ($first, $($rest),*) {
            #[expect(non_snake_case, reason = "each value is named after its type")]
            fn values(&self) -> Vec<Result<Value, Error>> {
                let ($first, $($rest),*) = self;
                vec![to_value($first), $(to_value($rest)),*]
            }
        }
        tuples!($($rest)*);
    };
}

tuples!(A B C D E F G H I J K L M N O P);

impl<T: Arguments> Arguments for &T {
    fn values(&self) -> Vec<Result<Value, Error>> {
        T::values(self)
    }
}

/// A parameter's type is known, so text for a `BigDecimal` or a `LocalDate` needs no wrapper here.
pub(crate) fn arguments(
    method: &str,
    types: &[&str],
    arguments: &impl Arguments,
) -> Result<Vec<Value>, Error> {
    let convert = |(index, value): (usize, Result<Value, Error>)| {
        let class = types.get(index).map_or("", |name| name.trim());
        let value = value
            .map_err(Misfit::new)
            .and_then(|value| ser::as_class(class, value));
        value.map_err(|problem| {
            Error::Invalid(format!(
                "argument {} of {method} cannot be encoded: {problem}",
                index + 1
            ))
        })
    };
    arguments
        .values()
        .into_iter()
        .enumerate()
        .map(convert)
        .collect()
}
