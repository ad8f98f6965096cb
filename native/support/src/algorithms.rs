//! The algorithms of scenarios/algorithms/, and their names and numbers in TLS.
//!
//! Match on these without a wildcard, so that a new one does not compile until it is handled.

/// One of a closed list of things with names.
pub trait Named: Copy + PartialEq + 'static {
    const ALL: &'static [Self];

    fn name(self) -> &'static str;

    /// Whatever the letter case and punctuation. The error lists the names.
    fn parse(text: &str) -> Result<Self, String> {
        crate::cli::choice(text, Self::ALL.iter().map(|&it| (it.name(), it)))
    }
}

/// Something that a TLS handshake negotiates.
pub trait Negotiated: Named {
    fn code_point(self) -> u16;

    fn from_code_point(code_point: u16) -> Option<Self> {
        Self::ALL.iter().copied().find(|it| it.code_point() == code_point)
    }
}

/// Declares an enum that is [`Named`], and with code points [`Negotiated`] too.
#[macro_export]
macro_rules! named {
    ($(#[$doc:meta])* $type:ident { $($value:ident = $name:literal $code:literal,)* }) => {
        $crate::named!($(#[$doc])* $type { $($value = $name,)* });

        impl $crate::algorithms::Negotiated for $type {
            fn code_point(self) -> u16 {
                match self { $(Self::$value => $code,)* }
            }
        }
    };
    ($(#[$doc:meta])* $type:ident { $($value:ident = $name:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum $type { $($value,)* }

        impl $crate::algorithms::Named for $type {
            const ALL: &'static [Self] = &[$(Self::$value,)*];

            fn name(self) -> &'static str {
                match self { $(Self::$value => $name,)* }
            }
        }

        impl std::fmt::Display for $type {
            fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                out.write_str($crate::algorithms::Named::name(*self))
            }
        }
    };
}

named! {
    /// A key exchange, by its name in TLS.
    Group {
        X25519 = "X25519" 0x001d,
        X25519MlKem768 = "X25519MLKEM768" 0x11ec,
        MlKem768 = "MLKEM768" 0x0201,
    }
}

named! {
    /// A key exchange that is no hybrid.
    Exchange {
        X25519 = "X25519",
        MlKem768 = "ML-KEM-768",
    }
}

named! {
    /// A kind of signing key.
    Signature {
        Rsa2048 = "RSA-2048",
        Rsa3072 = "RSA-3072",
        Rsa4096 = "RSA-4096",
        EcdsaP256 = "ECDSA-P256",
        EcdsaP384 = "ECDSA-P384",
        Ed25519 = "Ed25519",
        MlDsa44 = "ML-DSA-44",
        MlDsa65 = "ML-DSA-65",
        MlDsa87 = "ML-DSA-87",
        Falcon512 = "Falcon-512",
        SlhDsaSha2Fast = "SLH-DSA-SHA2-128f",
        SlhDsaSha2Small = "SLH-DSA-SHA2-128s",
    }
}

named! {
    /// A TLS signature scheme.
    Scheme {
        RsaPssSha256 = "rsa_pss_rsae_sha256" 0x0804,
        RsaPssSha384 = "rsa_pss_rsae_sha384" 0x0805,
        RsaPssSha512 = "rsa_pss_rsae_sha512" 0x0806,
        EcdsaP256 = "ecdsa_secp256r1_sha256" 0x0403,
        EcdsaP384 = "ecdsa_secp384r1_sha384" 0x0503,
        Ed25519 = "ed25519" 0x0807,
        MlDsa44 = "mldsa44" 0x0904,
        MlDsa65 = "mldsa65" 0x0905,
        MlDsa87 = "mldsa87" 0x0906,
        Falcon512 = "falcon512" 0xfed7,
    }
}

named! {
    Cipher {
        Aes128Gcm = "AES-128-GCM",
        Aes256Gcm = "AES-256-GCM",
        ChaCha20Poly1305 = "ChaCha20-Poly1305",
        Aes128Xts = "AES-128-XTS",
    }
}

named! {
    /// A TLS 1.3 cipher suite.
    Suite {
        Aes128Gcm = "TLS_AES_128_GCM_SHA256" 0x1301,
        Aes256Gcm = "TLS_AES_256_GCM_SHA384" 0x1302,
        ChaCha20Poly1305 = "TLS_CHACHA20_POLY1305_SHA256" 0x1303,
    }
}

named! {
    Digest {
        Sha256 = "SHA2-256",
        Sha512 = "SHA2-512",
        Sha3_256 = "SHA3-256",
    }
}

impl Group {
    /// In the order of their shares and secrets.
    pub const fn parts(self) -> &'static [Exchange] {
        match self {
            Self::X25519 => &[Exchange::X25519],
            Self::X25519MlKem768 => &[Exchange::MlKem768, Exchange::X25519],
            Self::MlKem768 => &[Exchange::MlKem768],
        }
    }

    pub fn client_share_bytes(self) -> usize {
        self.parts().iter().map(|part| part.client_share_bytes()).sum()
    }

    pub fn server_share_bytes(self) -> usize {
        self.parts().iter().map(|part| part.server_share_bytes()).sum()
    }
}

impl Exchange {
    pub const fn client_share_bytes(self) -> usize {
        match self {
            Self::X25519 => 32,
            Self::MlKem768 => 1184,
        }
    }

    pub const fn server_share_bytes(self) -> usize {
        match self {
            Self::X25519 => 32,
            Self::MlKem768 => 1088,
        }
    }
}

impl Signature {
    /// What such a key can sign with in TLS. A scenario uses the first.
    pub const fn schemes(self) -> &'static [Scheme] {
        match self {
            Self::Rsa2048 | Self::Rsa3072 | Self::Rsa4096 => {
                &[Scheme::RsaPssSha256, Scheme::RsaPssSha384, Scheme::RsaPssSha512]
            }
            Self::EcdsaP256 => &[Scheme::EcdsaP256],
            Self::EcdsaP384 => &[Scheme::EcdsaP384],
            Self::Ed25519 => &[Scheme::Ed25519],
            Self::MlDsa44 => &[Scheme::MlDsa44],
            Self::MlDsa65 => &[Scheme::MlDsa65],
            Self::MlDsa87 => &[Scheme::MlDsa87],
            Self::Falcon512 => &[Scheme::Falcon512],
            Self::SlhDsaSha2Fast | Self::SlhDsaSha2Small => &[],
        }
    }

    /// The longest. Every RSA signature is as long as the modulus.
    pub const fn signature_bytes(self) -> usize {
        match self {
            Self::Rsa2048 => 256,
            Self::Rsa3072 => 384,
            Self::Rsa4096 => 512,
            Self::EcdsaP256 => 72,
            Self::EcdsaP384 => 104,
            Self::Ed25519 => 64,
            Self::MlDsa44 => 2420,
            Self::MlDsa65 => 3309,
            Self::MlDsa87 => 4627,
            Self::Falcon512 => 752,
            Self::SlhDsaSha2Fast => 17_088,
            Self::SlhDsaSha2Small => 7856,
        }
    }
}
