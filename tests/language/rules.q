/ Rules of qSQL that are easy to get wrong.
t:([]s:`b`a`b`a`c;p:10 20 30 0n 5f;z:1 2 3 4 0N)
deals:([]s:`a`a`b;tm:10:00:00 10:00:05 10:00:05;p:1 2 3)
quotes:([]s:`a`a`a;tm:10:00:01 10:00:05 10:00:05;b:7 8 9)
ticks:([]s:`p#`a`a`a`a;tm:10:00:00 10:00:03 10:00:05 10:00:06;v:1 10 100 1000)
one:([]s:enlist`a;tm:enlist 10:00:04)
/ Filters
exec p from t where s=`a,p=max p ==> enlist 20f
count select from t where (s=`a)and p=max p ==> 0
exec z from t where z>1+1*2 ==> enlist 4
2*3+4 ==> 14
exec z from t where z within 2 3 ==> 2 3
exec p from t where p=(max;p) fby s ==> 20 30 5f
/ Nulls
exec s from t where p<10 ==> `a`c
(0N=0N;0n=0n;0Ni=0n) ==> 111b
(0N< -0W;0n< -0w) ==> 11b
exec z from `z xasc t ==> 0N 1 2 3 4
exec sum z from t ==> 10
exec avg z from t ==> 2.5
exec count z from t ==> 5
exec last z from t ==> 0N
(max 0N 0N;min 0N 0N) ==> -0W 0W
exec avg p from t where s=`none ==> 0n
2 0N 4 5 wavg 1 2 0N 8 ==> 6f
value exec z wavg p by s from t ==> 20 25 0n
var 2 3 5 0n 7 ==> 3.6875
/ Arithmetic. Sums widen here, where q's keep the narrow type.
(7%2;6%3) ==> 3.5 2f
1b%0b ==> 0w
-7 div 2 ==> -4
-7 mod 2 ==> 1
0Wi+5i ==> -2147483644i
0Wi+5 ==> 2147483652
type sum 1 2i ==> -7h
sum 2000000000 2000000000i ==> 4000000000
type each(sum 101b;sum 1 2h;sum 1 2e) ==> -6 -6 -9h
type 1h+1h ==> -6h
deltas 5 7 10 ==> 5 2 3
/ Tolerance
(1e13=1e13-1;1e12=1e12-1) ==> 10b
(1+1e-13)>1 ==> 0b
1e-300=0 ==> 0b
((1+1e-13)in 1 2f;2=count distinct 1,1+1e-13) ==> 01b
/ Time
5 xbar 11:04 11:05 ==> 11:00 11:05
5 xbar 09:31:07.123 ==> 09:31:07.120
0D00:05 xbar 2024.01.02D09:34:59.9 ==> 2024.01.02D09:30:00
7 xbar 2024.01.03 ==> 2023.12.30
3 xbar -1 ==> -3
`minute$09:29:59.999 ==> 09:29
2024.01.02D09:29:15>09:29 ==> 0b
0D09:29:15>09:29 ==> 1b
/ Groups
exec s from select sum z by s from t ==> `a`b`c
type select sum z by s from t ==> 99h
exec z from select by s from t ==> 4 3 0N
exec z from select z by s from t ==> (2 4;1 3;enlist 0N)
exec m from update m:max p by s from t ==> 30 20 30 20 5f
select sum z from t ==> ([]z:enlist 10)
/ Names
cols select s,s,2*p,p+z,string z from t ==> `s`s1`x`p`z
cols select min p,max p from t ==> `p`p1
cols select z wavg p from t ==> enlist`p
cols select count i by s from t ==> `s`x
cols select last p by 10 xbar tm.minute from deals ==> `minute`p
exec p from update 0^p from t ==> 10 20 30 0 5f
select s by s from t ==> 'dup
select u:p,w:u from t ==> 'u
/ Rows
exec i from t where s=`a ==> 1 3
exec z from select[-2] from t ==> 4 0N
exec z from select[1 2] from t ==> 2 3
exec z from `s xdesc t ==> 0N 1 3 2 4
/ Joins
exec b from aj[`s`tm;deals;quotes] ==> 0N 9 0N
exec tm from aj[`s`tm;one;quotes] ==> enlist 10:00:04
exec tm from aj0[`s`tm;one;quotes] ==> enlist 10:00:01
exec p from aj[`s`tm;update p:1 from one;update p:0N from quotes] ==> enlist 0N
exec p from ajf[`s`tm;update p:1 from one;update p:0N from quotes] ==> enlist 1
exec v from wj[(enlist 10:00:02;enlist 10:00:05);`s`tm;one;(ticks;(sum;`v))] ==> enlist 111
exec v from wj1[(enlist 10:00:02;enlist 10:00:05);`s`tm;one;(ticks;(sum;`v))] ==> enlist 110
exec v from wj[(enlist 10:00:03;enlist 10:00:05);`s`tm;one;(ticks;(sum;`v))] ==> enlist 110
exec p from deals lj ([s:enlist`b]p:enlist 9) ==> 1 2 9
/ Types of results
type each(avg 1 2i;1 2i wavg 3 4i;var 1 2i;1i%2i) ==> -9 -9 -9 -9h
type each(min 1 2i;max 1 2e;sum 00:01 00:02;sum 1 2f) ==> -6 -8 -17 -9h
max `a`b ==> 'type
type 5 xbar 7i ==> -7h
