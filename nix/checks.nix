{
  lib,
  bubblewrap,
  openssh,
  python3,
  runCommand,
  util-linux,
  buildStack,
  haproxy,
  openssl,
  tlslab-python,
}:
let
  python = python3.withPackages (packages: [
    tlslab-python
    packages.hypothesis
    packages.pip
    packages.pytest
    packages.scipy
  ]);
  repository = builtins.path {
    name = "source";
    path = ../.;
  };
in
{
  unit-tests =
    runCommand "tlslab-unit-tests"
      {
        nativeBuildInputs = [
          openssh
          openssl
          python
        ];
      }
      ''
        cp -r ${repository} source
        chmod -R u+w source
        cd source
        export OPENSSL_CONF=/dev/null
        HOME=$TMPDIR PYTHONPATH=$PWD/src python -m pytest -q --tb=short tests/unit
        touch $out
      '';

  # The result is the run's folder. tlslab fails when a cell does, or when its engine does no work.
  handshakes =
    runCommand "tlslab-handshakes"
      {
        nativeBuildInputs = [
          bubblewrap
          tlslab-python
          util-linux
        ];
      }
      ''
        HOME=$TMPDIR tlslab run mlkem768-mldsa65 --engine openssl,liboqs --server haproxy,nginx \
          --stack ${buildStack [ "liboqs" ]} --runtime local \
          --cores 1 --duration 0.5s --repeats 2 --out $out
      '';

  # jemalloc prints these statistics at the end of a program that it serves.
  allocator = runCommand "tlslab-allocator" { } ''
    MALLOC_CONF=stats_print:true ${lib.getExe haproxy} -v >$out 2>&1
    grep -q 'jemalloc statistics' $out
  '';

  one-openssl =
    runCommand "tlslab-one-openssl"
      {
        exportReferencesGraph = [
          "closure"
          (buildStack [
            "liboqs"
            "oqs"
            "wrk"
            "wrk2"
          ])
        ];
      }
      ''
        grep '^/' closure | sort -u | while read -r path; do
          if [ -d $path/lib ]; then find $path/lib -name 'libcrypto.so.*'; fi
        done | tee $out
        [ "$(<$out)" = ${lib.getLib openssl}/lib/libcrypto.so.3 ]
      '';
}
