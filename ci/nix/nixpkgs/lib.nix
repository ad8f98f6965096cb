let
  inherit (builtins) stringLength substring;
  letters = text: builtins.genList (at: substring at 1 text) (stringLength text);
  output = name: package: package.${name} or package.out or package;
in
rec {
  concatMapAttrs =
    f: set: builtins.foldl' (all: name: all // f name set.${name}) { } (builtins.attrNames set);
  genAttrs =
    names: f:
    builtins.listToAttrs (
      map (name: {
        inherit name;
        value = f name;
      }) names
    );
  optionalAttrs = condition: set: if condition then set else { };
  optionals = condition: list: if condition then list else [ ];

  hasPrefix = prefix: text: substring 0 (stringLength prefix) text == prefix;
  hasSuffix = suffix: text: removeSuffix suffix text != text;
  removePrefix =
    prefix: text: if hasPrefix prefix text then substring (stringLength prefix) (-1) text else text;
  removeSuffix =
    suffix: text:
    let
      kept = stringLength text - stringLength suffix;
    in
    if kept >= 0 && substring kept (-1) text == suffix then substring 0 kept text else text;
  toUpper = builtins.replaceStrings (letters "abcdefghijklmnopqrstuvwxyz") (
    letters "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
  );

  importJSON = file: builtins.fromJSON (builtins.readFile file);
  importTOML = file: fromTOML (builtins.readFile file);

  getBin = output "bin";
  getDev = output "dev";
  getLib = output "lib";
  getExe = package: "${getBin package}/bin/${package.meta.mainProgram}";
  makeBinPath =
    packages: builtins.concatStringsSep ":" (map (package: "${getBin package}/bin") packages);

  licenses.asl20.spdxId = "Apache-2.0";
}
