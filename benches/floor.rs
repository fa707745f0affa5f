//! The least that rewriting every file of a store can cost with the same libraries: read and tokenise each blob,
//! pack the new ones, write and rename each file, and rewrite git's index. Nothing is checked, synced or indexed.
//!
//! `benches/run.py` runs it on a scratch store: `cargo bench --bench floor -- STORE`.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use git2::{Config, ObjectType, Odb, Repository};

fn main() -> Result<()> {
    let Some(root) = std::env::args().nth(1).filter(|argument| argument != "--bench") else { return Ok(()) };
    let (repo, scratch) = (Repository::open(&root)?, Repository::open(&root)?);
    let (disk, memory) = (repo.odb()?, Odb::new()?);
    memory.add_new_mempack_backend(1)?;
    scratch.set_odb(&memory)?;
    scratch.set_config(&Config::create_from_str("[pack]\nwindow=0\n")?)?;
    let (mut pack, mut index) = (scratch.packbuilder()?, git2::Index::open(&repo.path().join("index"))?);
    for mut entry in index.iter().collect::<Vec<_>>() {
        let mut bytes = disk.read(entry.id)?.data().to_vec();
        let mut events = 0_usize;
        let emitter = html5gum::emitters::callback::CallbackEmitter::new(
            |_: html5gum::emitters::callback::CallbackEvent<'_>, _: html5gum::Span<usize>| {
                events += 1;
                None::<()>
            },
        );
        html5gum::Tokenizer::new_with_emitter(&bytes[..], emitter).for_each(drop);
        bytes.extend(format!("<!-- {events} -->").bytes());
        entry.id = memory.write(ObjectType::Blob, &bytes)?;
        pack.insert_object(entry.id, None)?;
        let file = Path::new(&root).join(str::from_utf8(&entry.path)?);
        fs::write(file.with_extension("new"), bytes)?;
        fs::rename(file.with_extension("new"), &file)?;
        index.add(&entry)?;
    }
    pack.write(&repo.path().join("objects/pack"), 0)?;
    index.write()?;
    index.write_tree_to(&Repository::open(&root)?).map(drop).context("cannot write the trees")
}
