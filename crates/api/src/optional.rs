//! Services that a program may leave out.

use ebl_bus::{Context, Operation, Receivable, Result};

/// Asks a question that has the default answer in a program without its service.
pub async fn ask_or_default<O: Operation<Reply: Default + Receivable>>(
    question: O,
    cx: &Context,
) -> Result<O::Reply> {
    match cx.as_service().call(question).await {
        Err(error) if error.code() == "unknown_address" => Ok(Default::default()),
        answer => answer,
    }
}
