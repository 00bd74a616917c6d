package source

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"strings"

	"github.com/go-git/go-git/v5/plumbing/format/pktline"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	"github.com/skeema/knownhosts"
	"golang.org/x/crypto/ssh"
	"golang.org/x/net/proxy"
)

// SSH says how to reach an ssh:// URL. Nothing else plays a part: no agent, and
// nothing in ~/.ssh. go-git's own client reads both, and its handshake has no deadline.
type SSH struct {
	Identity, KnownHosts []byte
	Passphrase           string
}

func sshAddress(address *url.URL) string {
	return net.JoinHostPort(strings.ToLower(address.Hostname()), cmp.Or(address.Port(), "22"))
}

func (s SSH) signer() (ssh.Signer, error) {
	signer, err := ssh.ParsePrivateKey(s.Identity)
	if errors.As(err, new(*ssh.PassphraseMissingError)) {
		if signer, err = ssh.ParsePrivateKeyWithPassphrase(s.Identity, []byte(s.Passphrase)); err != nil {
			return nil, fmt.Errorf("%w: the Secret's password is not the passphrase of its identity; correct it", ErrAccess)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("%w: the Secret's identity is not a private SSH key; correct it", ErrAccess)
	}
	return signer, nil
}

// hostKeys parses known_hosts, which the library reads only from a file.
func (s SSH) hostKeys(dir string) (*knownhosts.HostKeyDB, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("create the cache folder: %w", err)
	}
	file, err := os.CreateTemp(dir, "known-hosts-")
	if err == nil {
		defer os.Remove(file.Name())
		_, err = file.Write(s.KnownHosts)
		err = errors.Join(err, file.Close())
	}
	if err != nil {
		return nil, fmt.Errorf("write to the cache folder: %w", err)
	}
	known, err := knownhosts.NewDB(file.Name())
	if err != nil {
		return nil, fmt.Errorf("%w: the Secret's known_hosts has a line that is not a host and its key; fill it from ssh-keyscan", ErrAccess)
	}
	return known, nil
}

func (s SSH) config(address *url.URL, dir string) (*ssh.ClientConfig, error) {
	if len(s.Identity) == 0 || len(s.KnownHosts) == 0 {
		return nil, fmt.Errorf("%w: SSH needs a Secret with identity and known_hosts; name one in spec.secretRef", ErrAccess)
	}
	signer, err := s.signer()
	if err != nil {
		return nil, err
	}
	known, err := s.hostKeys(dir)
	if err != nil {
		return nil, err
	}
	// A server has keys of several types, and must be asked for one that is known.
	algorithms := known.HostKeyAlgorithms(sshAddress(address))
	if len(algorithms) == 0 {
		return nil, fmt.Errorf("%w: known_hosts has no key for %s; add it from ssh-keyscan", ErrAccess, knownhosts.Normalize(sshAddress(address)))
	}
	return &ssh.ClientConfig{
		User: cmp.Or(address.User.Username(), "git"), Auth: []ssh.AuthMethod{ssh.PublicKeys(signer)}, HostKeyAlgorithms: algorithms,
		HostKeyCallback: func(host string, remote net.Addr, key ssh.PublicKey) error {
			if known.HostKeyCallback()(host, remote, key) != nil {
				return fmt.Errorf("%w: known_hosts does not accept the host key %s; if the server really has a new key, update the Secret", ErrAccess, ssh.FingerprintSHA256(key))
			}
			return nil
		},
	}, nil
}

func dialThrough(ctx context.Context, through *url.URL, address string) (net.Conn, error) {
	if through == nil {
		return new(net.Dialer).DialContext(ctx, "tcp", address)
	}
	dialer, err := proxy.FromURL(through, proxy.Direct)
	if cancellable, ok := dialer.(proxy.ContextDialer); err == nil && ok {
		return cancellable.DialContext(ctx, "tcp", address)
	}
	return nil, fmt.Errorf("%w: SSH goes only through a socks5:// proxy; correct the Secret of spec.proxySecretRef", ErrAccess)
}

// sshSession is git-upload-pack or git-receive-pack on a connection of its own, which is closed when its context ends.
type sshSession struct {
	conn    net.Conn
	unwatch func() bool
	command *ssh.Session
	in      io.WriteCloser
	out     io.Reader
	stderr  io.Reader
}

func (r *gitRemote) dialSSH(ctx context.Context, service string) (*sshSession, error) {
	config, err := r.ssh.config(r.address, r.fetcher.CacheDir)
	if err != nil {
		return nil, err
	}
	conn, err := dialThrough(ctx, r.access.Proxy, sshAddress(r.address))
	if err != nil {
		return nil, err
	}
	s := &sshSession{conn: conn, unwatch: context.AfterFunc(ctx, func() { _ = conn.Close() })}
	if err := s.start(service, r.address, config); err != nil {
		_ = s.Close() // a failed handshake has closed it already
		return nil, err
	}
	s.out = limit(s.out, r.most)
	return s, nil
}

func (s *sshSession) start(service string, address *url.URL, config *ssh.ClientConfig) error {
	conn, channels, requests, err := ssh.NewClientConn(s.conn, sshAddress(address), config)
	if err != nil {
		// The library has no type for this error.
		if strings.Contains(err.Error(), "unable to authenticate") {
			return fmt.Errorf("%w: the server does not accept the key for the user %s; add it there, or correct the Secret", ErrAccess, config.User)
		}
		return cmp.Or(errors.Unwrap(err), err)
	}
	if s.command, err = ssh.NewClient(conn, channels, requests).NewSession(); err != nil {
		return err
	}
	// These fail only on a command that has started.
	s.in, _ = s.command.StdinPipe()
	s.out, _ = s.command.StdoutPipe()
	s.stderr, _ = s.command.StderrPipe()
	repository := address.Path
	if strings.HasPrefix(repository, "/~") {
		repository = repository[1:]
	} else if strings.HasPrefix(repository, "-") {
		repository = "./" + repository // or it would be an option
	}
	return s.command.Start(service + " '" + strings.ReplaceAll(repository, "'", `'\''`) + "'")
}

func (s *sshSession) AdvertisedReferencesContext(context.Context) (*packp.AdvRefs, error) {
	refs := packp.NewAdvRefs()
	err := refs.Decode(limit(s.out, maxGitRefs))
	if errors.Is(err, packp.ErrEmptyInput) {
		said, _ := io.ReadAll(io.LimitReader(s.stderr, 500)) // whatever arrived is the best account there is
		err = fmt.Errorf("the server hangs up, saying %q", bytes.TrimSpace(said))
	}
	return refs, err
}

func (s *sshSession) UploadPack(_ context.Context, request *packp.UploadPackRequest) (*packp.UploadPackResponse, error) {
	var message bytes.Buffer
	if err := errors.Join(request.UploadRequest.Encode(&message), request.UploadHaves.Encode(&message, false), pktline.NewEncoder(&message).EncodeString("done\n")); err != nil {
		return nil, err
	}
	in := s.in
	s.in = nil
	if _, err := message.WriteTo(in); err != nil {
		return nil, err
	}
	_ = in.Close() // this fails only if the server has finished, and its answer can still be read
	response := packp.NewUploadPackResponse(request)
	return response, response.Decode(io.NopCloser(s.out))
}

func (s *sshSession) ReceivePack(_ context.Context, request *packp.ReferenceUpdateRequest) (*packp.ReportStatus, error) {
	in := s.in
	s.in = nil
	if err := request.Encode(in); err != nil {
		return nil, err
	}
	_ = in.Close() // as in UploadPack
	report := packp.NewReportStatus()
	if err := report.Decode(s.out); err != nil {
		return nil, err
	}
	// Hanging up sooner could cut the server's hooks short.
	_, _ = io.Copy(io.Discard, s.out)
	return report, report.Error()
}

func (s *sshSession) Close() error {
	if s.in != nil {
		// Saying that nothing is wanted keeps each poll out of the server's error log.
		_, _ = s.in.Write(pktline.FlushPkt)
	}
	s.unwatch()
	return s.conn.Close()
}
