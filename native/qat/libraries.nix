# Intel's libraries, which nixpkgs lacks: the Debian stack's own packages, linked to the flake's OpenSSL.
{
  stdenv,
  autoPatchelfHook,
  dpkg,
  debian,
  openssl,
}:
let
  fromDebian =
    pname: names:
    stdenv.mkDerivation {
      inherit pname;
      inherit (debian.package (builtins.head names)) version;

      strictDeps = true;
      nativeBuildInputs = [
        autoPatchelfHook
        dpkg
      ];
      buildInputs = [ openssl ];

      dontUnpack = true;
      installPhase = ''
        runHook preInstall
        for archive in ${toString (map (name: (debian.package name).file) names)}; do
          dpkg-deb --extract $archive .
        done
        rm -r usr/lib/x86_64-linux-gnu/pkgconfig
        mkdir $out
        mv usr/include usr/share $out
        mv usr/lib/x86_64-linux-gnu $out/lib
        runHook postInstall
      '';

      meta.platforms = [ "x86_64-linux" ];
    };
in
{
  qatlib = fromDebian "qatlib" [
    "libqat4"
    "libqat-dev"
    "libusdm0"
    "libusdm-dev"
  ];
  crypto-mb = fromDebian "crypto-mb" [
    "libcrypto-mb11"
    "libcrypto-mb-dev"
  ];
}
