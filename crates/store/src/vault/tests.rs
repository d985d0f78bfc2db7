use ebl_bus::{Bus, Context};
use tempfile::TempDir;

use super::*;
use crate::{OpenError, SledOptions, Storage, Stored};

fn vault() -> Vault {
    Vault::new(&Vault::generate_key().unwrap()).unwrap()
}

fn open(folder: &TempDir, vault: &Vault) -> Result<Context, OpenError> {
    let storage = Storage::open(folder.path(), vault.clone(), &SledOptions::default())?;
    Ok(storage.attach(Bus::builder()).build().unwrap().context())
}

#[test]
fn a_secret_opens_only_with_its_key_and_purpose() {
    let (ours, theirs) = (vault(), vault());
    let sealed = ours.seal("smtp", b"hunter2").unwrap();
    assert_eq!(ours.open("smtp", &sealed).unwrap(), b"hunter2");
    assert!(ours.open("other", &sealed).is_err());
    assert!(theirs.open("smtp", &sealed).is_err());
    assert!(ours.open("smtp", &format!("1.{sealed}")).is_err());
    assert_ne!(ours.seal("smtp", b"hunter2").unwrap(), sealed);
}

#[test]
fn a_digest_depends_on_key_and_purpose() {
    let ours = vault();
    assert_eq!(ours.digest("a", "bc"), ours.digest("a", "bc"));
    assert_ne!(ours.digest("a", "bc"), ours.digest("ab", "c"));
    assert_ne!(ours.digest("a", "bc"), vault().digest("a", "bc"));
}

#[tokio::test]
async fn sealed_values_and_digests_outlast_server_keys() {
    let (folder, keys) = (TempDir::new().unwrap(), [vault(), vault(), vault()]);
    let mut sealed = Vec::new();
    for (old, new) in keys.iter().zip(&keys[1..]) {
        let cx = open(&folder, old).unwrap();
        let storage = cx.storage().unwrap();
        sealed.push(storage.vault().seal("smtp", b"hunter2").unwrap());
        storage.rotate_key(new, &cx).await.unwrap();
        assert!(!storage.vault().is_current(sealed.last().unwrap()));
    }
    for old in &keys[..2] {
        assert!(matches!(open(&folder, old), Err(OpenError::WrongKey)));
    }

    let cx = open(&folder, &keys[2]).unwrap();
    let storage = cx.storage().unwrap();
    assert_eq!(storage.vault().digest("a", "b"), keys[0].digest("a", "b"));
    for mut sealed in sealed {
        storage.vault().reseal("smtp", &mut sealed).unwrap();
        assert!(storage.vault().is_current(&sealed));
        assert_eq!(storage.vault().open("smtp", &sealed).unwrap(), b"hunter2");
        let (_, bare) = sealed.split_once('.').unwrap();
        assert!(keys.iter().all(|key| key.open("smtp", bare).is_err()));
    }
    for used in &keys {
        let refusal = storage.rotate_key(used, &cx).await.unwrap_err();
        assert!(refusal.detail().contains("an earlier one"));
    }
}
