# buildPart FOLDER { INPUTS } builds the recipe in FOLDER by its build.sh, as the Debian builder does.
{
  lib,
  stdenv,
  cargo,
  rustc,
  rustPlatform,
  debian,
  openssl,
  parts,
  sourceOf,
}:
folder:
{
  buildInputs ? [ ],
  nativeBuildInputs ? [ ],
  # For a recipe with `on_library`: the name of the part that it is built on.
  library ? null,
}:
let
  written = lib.importTOML (folder + "/recipe.toml");
  nameOnLibrary = "${written.name}-on-${library}";
  recipe =
    written
    // lib.optionalAttrs (library != null) {
      name = nameOnLibrary;
      needs = [ library ];
      programs.${nameOnLibrary} = "bin/${nameOnLibrary}";
    };
  sources = recipe.sources or [ ];
  # A library's source comes in a crate, which its own Cargo.lock pins and cargo never compiles.
  hasCrates = (recipe.cargo or false) && (recipe.is_library or false);
  usesCargo = (recipe.cargo or false) && !hasCrates;

  inherit (lib.importTOML ../Cargo.toml) workspace;
  workspaceFiles = [
    ../Cargo.lock
    ../Cargo.toml
  ]
  ++ map (member: ../. + "/${member}") workspace.members;

  variables =
    prefix: valueOf: names:
    lib.concatMapAttrs (name: value: {
      "${prefix}_${lib.toUpper (builtins.replaceStrings [ "-" ] [ "_" ] name)}" = "${value}";
    }) (lib.genAttrs names valueOf);
in
stdenv.mkDerivation (
  {
    pname = recipe.name;
    version =
      recipe.version or (
        if sources == [ ] then
          workspace.package.version
        else
          (debian.source (builtins.head sources)).version
      );

    src = sourceOf {
      paths = [
        folder
      ]
      ++ map (input: folder + "/${input}") (recipe.inputs or [ ])
      ++ lib.optionals usesCargo workspaceFiles;
      # These are not compiled, so editing one should rebuild nothing.
      without = "adapter\\.py|(library|server|generator)\\.toml|.*\\.j2";
    };

    strictDeps = true;
    inherit buildInputs;
    nativeBuildInputs =
      nativeBuildInputs
      ++ lib.optionals usesCargo [
        cargo
        rustc
        rustPlatform.cargoSetupHook
      ];

    env =
      variables "SOURCE" (name: (debian.source name).file) sources
      // variables "PART" (name: parts.${name}) (recipe.needs or [ ])
      // lib.optionalAttrs (library != null) {
        NAME = recipe.name;
        LIBRARY = "${parts.${library}}";
      }
      // lib.optionalAttrs hasCrates {
        CRATES = "${rustPlatform.importCargoLock { lockFile = folder + "/Cargo.lock"; }}";
      }
      # Where the crate openssl-sys looks.
      // lib.optionalAttrs usesCargo {
        OPENSSL_INCLUDE_DIR = "${lib.getDev openssl}/include";
        OPENSSL_LIB_DIR = "${lib.getLib openssl}/lib";
      }
      # The scripts' -Werror is meant for Debian's compiler, and nixpkgs has a later one.
      // {
        NIX_CFLAGS_COMPILE = "-Wno-error";
      };

    dontConfigure = true;
    buildPhase = ''
      runHook preBuild
      mkdir -p "$out"
      PREFIX=$out JOBS=$NIX_BUILD_CORES CARGO_HOME=$NIX_BUILD_TOP/cargo-home \
        bash .${lib.removePrefix (toString ../.) (toString folder)}/build.sh
      runHook postBuild
    '';
    dontInstall = true;

    passthru = { inherit recipe; };
    meta.platforms = [ "x86_64-linux" ];
  }
  // lib.optionalAttrs usesCargo {
    cargoDeps = rustPlatform.importCargoLock { lockFile = ../Cargo.lock; };
  }
)
