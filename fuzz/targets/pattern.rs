//! Patterns and resource paths, on which every access check rests.
#![no_main]

use ebl::bus::{Address, Pattern, Resource};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let mut words = text.split(' ');
    let [a, b, c] = [(); 3].map(|()| words.next().unwrap_or_default());
    if let (Ok(a), Ok(b), Ok(address)) = (a.parse(), b.parse(), c.parse()) {
        patterns(&a, &b, &address);
    }
    if let (Ok(outer), Ok(inner)) = (a.parse::<Resource>(), b.parse::<Resource>()) {
        let is_below = a.split('/').eq(b.split('/').take(a.split('/').count()));
        assert_eq!(outer.covers(&inner), is_below);
    }
    // No id, whatever it holds, reaches into another's path.
    assert_eq!(Resource::new(["books", a]).covers(&Resource::new(["books", b])), a == b);
});

fn patterns(a: &Pattern, b: &Pattern, address: &Address) {
    assert_eq!(&a.as_str().parse::<Pattern>().unwrap(), a);
    let parts = [address.context(), address.verb(), address.noun()];
    let fits = a.as_str().split('/').zip(parts).all(|(own, part)| own == "*" || own == part);
    assert_eq!(a.matches(address), fits);
    let common = a.intersection(b);
    assert_eq!(a.covers(b), common.as_ref() == Some(b));
    assert_eq!(common.is_some_and(|common| common.matches(address)), fits && b.matches(address));
}
