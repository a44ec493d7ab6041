//! Puts the images of `install.images` in place of others.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::image::ImageReference;

/// Replaces images by their repository, also in the variables through which an operator names its operands' images.
pub(crate) fn override_images(json: &mut Value, images: &BTreeMap<String, String>) {
    match json {
        Value::Array(items) => items.iter_mut().for_each(|item| override_images(item, images)),
        Value::Object(fields) => {
            for (name, value) in fields {
                match value
                    .as_str()
                    .filter(|_| name == "image" || name == "value")
                    .and_then(|image| images.get(ImageReference::split(image).repository))
                {
                    Some(replacement) => *value = replacement.as_str().into(),
                    None => override_images(value, images),
                }
            }
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn images_are_replaced_by_repository_in_containers_and_variables() {
        let mut pod = json!([
            {"image": "r.test:5000/a:1", "env": [{"value": "r.test:5000/a@sha256:0"}]},
            {"image": "r.test:5000/ab"},
            {"name": "r.test:5000/a"},
        ]);
        let mut wanted = pod.clone();
        wanted[0] = json!({"image": "mine:2", "env": [{"value": "mine:2"}]});
        override_images(&mut pod, &[("r.test:5000/a".into(), "mine:2".into())].into());
        assert_eq!(pod, wanted);
    }
}
