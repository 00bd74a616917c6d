package install

import (
	"cmp"
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"holdfast/internal/watch"
)

// DeployKey is what a person needs to know of the root's SSH Secret.
type DeployKey struct {
	// Public is to be added to the repository, with read access.
	Public string `json:"public"`
	// HostFingerprint is set if the host's key has just been taken on trust.
	HostFingerprint string `json:"hostFingerprint,omitempty"`
}

// EnsureKey makes the root's Secret with a new key, unless it exists. Without knownHosts, it asks the host for its key.
func (r Root) EnsureKey(ctx context.Context, api *watch.API, namespace string, knownHosts []byte) (key DeployKey, err error) {
	secrets := api.Core.Secrets(namespace)
	if existing, err := secrets.Get(ctx, r.Secret, metav1.GetOptions{}); !apierrors.IsNotFound(err) {
		return DeployKey{Public: strings.TrimSpace(string(existing.Data["identity.pub"]))}, err
	}
	if knownHosts == nil {
		if knownHosts, key.HostFingerprint, err = scanHost(ctx, r.Address()); err != nil {
			return key, fmt.Errorf("ask the host of --url for its key: %w; correct the address, or pass --known-hosts", err)
		}
	}
	public, private, _ := ed25519.GenerateKey(rand.Reader) // that reader never fails
	encoded, _ := ssh.NewPublicKey(public)                 // it knows this type
	block, err := ssh.MarshalPrivateKey(private, "")
	if err != nil {
		return key, err
	}
	authorized := ssh.MarshalAuthorizedKey(encoded)
	key.Public = strings.TrimSpace(string(authorized))
	_, err = secrets.Create(ctx, &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: r.Secret},
		Data:       map[string][]byte{"identity": pem.EncodeToMemory(block), "identity.pub": authorized, "known_hosts": knownHosts},
	}, metav1.CreateOptions{FieldManager: Manager})
	return key, err
}

// scanHost gets as far as the host's key, and logs in as nobody.
func scanHost(ctx context.Context, repository string) (knownHosts []byte, fingerprint string, err error) {
	parsed, err := url.Parse(repository)
	if err != nil {
		return nil, "", errors.New("it is no URL")
	}
	ctx, cancel := context.WithTimeout(ctx, 15*time.Second)
	defer cancel()
	address := net.JoinHostPort(parsed.Hostname(), cmp.Or(parsed.Port(), "22"))
	connection, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, "", err
	}
	context.AfterFunc(ctx, func() { _ = connection.Close() })
	errSeen := errors.New("seen")
	_, _, _, err = ssh.NewClientConn(connection, address, &ssh.ClientConfig{HostKeyCallback: func(_ string, _ net.Addr, key ssh.PublicKey) error {
		knownHosts, fingerprint = []byte(knownhosts.Line([]string{address}, key)+"\n"), ssh.FingerprintSHA256(key)
		return errSeen
	}})
	if errors.Is(err, errSeen) {
		err = nil
	}
	return knownHosts, fingerprint, err
}
