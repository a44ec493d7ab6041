//! Keeps the released names of functions that have been renamed.

/// Declares each old name as a deprecated async function that calls the new one.
macro_rules! renamed {
    ($($old:ident => $new:path, ($($argument:ident: $type:ty),*) -> $output:ty;)*) => {$(
        #[doc = concat!("The former name of [`", stringify!($new), "`].")]
        #[deprecated = concat!("renamed to `", stringify!($new), "`")]
        pub async fn $old($($argument: $type),*) -> $output {
            $new($($argument),*).await
        }
    )*};
}

pub(crate) use renamed;
