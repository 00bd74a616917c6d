package install

import (
	"crypto/ed25519"
	"crypto/rand"
	"fmt"
	"net"
	"testing"

	"golang.org/x/crypto/ssh"
)

func TestTheHostIsAskedForItsKey(t *testing.T) {
	_, private, _ := ed25519.GenerateKey(rand.Reader)
	signer, _ := ssh.NewSignerFromKey(private)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	go func() {
		config := &ssh.ServerConfig{NoClientAuth: true}
		config.AddHostKey(signer)
		if connection, err := listener.Accept(); err == nil {
			_, _, _, _ = ssh.NewServerConn(connection, config)
		}
	}()
	knownHosts, fingerprint, err := scanHost(t.Context(), "ssh://git@"+listener.Addr().String()+"/fleet.git")
	want := fmt.Sprintf("[127.0.0.1]:%d %s", listener.Addr().(*net.TCPAddr).Port, ssh.MarshalAuthorizedKey(signer.PublicKey()))
	if err != nil || string(knownHosts) != want || fingerprint != ssh.FingerprintSHA256(signer.PublicKey()) {
		t.Errorf("got %q, %s and the error %v, want %q", knownHosts, fingerprint, err, want)
	}
}
