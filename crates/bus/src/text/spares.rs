//! Search caches between their uses. The engines' own pools keep one for each thread that ever
//! searched, however large it has grown.

use parking_lot::Mutex;

const MAX_SPARES: usize = 4;

pub(super) struct CachePool<C>(Mutex<Vec<Box<C>>>);

impl<C> Default for CachePool<C> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<C> CachePool<C> {
    pub(super) fn take_or(&self, create: impl FnOnce() -> C) -> Box<C> {
        let spare = self.0.lock().pop();
        spare.unwrap_or_else(|| Box::new(create()))
    }

    pub(super) fn put_back(&self, cache: Box<C>) {
        let mut spares = self.0.lock();
        if spares.len() < MAX_SPARES {
            spares.push(cache);
        }
    }
}
