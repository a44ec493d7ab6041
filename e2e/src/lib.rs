//! Tests of bootproof as a whole
