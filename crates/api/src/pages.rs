//! Reading a list to its end.

use ebl_bus::{Address, Context, Error, Operation, Page, Paging, Receivable, Result};
use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt, future};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

/// The items of all pages of a list, whose pages are asked for as they are needed.
pub fn items<T, O>(list: &O, cx: &Context) -> BoxStream<'static, Result<T>>
where
    T: DeserializeOwned + Send + 'static,
    O: Operation<Reply = Page<T>>,
{
    let input = json!(list).as_object().cloned().unwrap_or_default();
    let decode = |item| future::ready(serde_json::from_value(item).map_err(Error::internal));
    json_items(O::SPEC.address(), input, cx).and_then(decode).boxed()
}

/// [`items`] for a list that is known by its address alone.
pub fn json_items(
    address: Address,
    mut input: Map<String, Value>,
    cx: &Context,
) -> BoxStream<'static, Result<Value>> {
    input.insert("limit".into(), json!(Paging::after(None).limit));
    let pages =
        stream::try_unfold((address, Some(input), cx.clone()), async |(address, input, cx)| {
            let Some(mut input) = input else { return Ok::<_, Error>(None) };
            let answer = cx.call_json(&address, input.clone(), None).await?;
            let page = Page::<Value>::decode(answer.encode()?)?;
            let next = page.next_cursor.map(|cursor| {
                input.insert("cursor".into(), cursor.into());
                input
            });
            Ok(Some((stream::iter(page.items).map(Ok), (address, next, cx))))
        });
    pages.try_flatten().boxed()
}
