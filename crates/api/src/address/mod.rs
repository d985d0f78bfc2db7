//! Address books, their contacts, and the cards of users and clients.

mod book;
mod card;
mod contact;
mod fields;
mod sync;
mod transfer;

pub use book::*;
pub use card::*;
pub use contact::*;
pub use fields::*;
pub use sync::*;
pub use transfer::*;
